pytest_plugins = ["opconform.runner.plugin"]
