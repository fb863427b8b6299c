import sys

from .common.working_folder import put_last_on_path

put_last_on_path()

from .runner.cli import main  # noqa: E402

sys.exit(main())
