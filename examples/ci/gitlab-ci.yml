# Save as .gitlab-ci.yml, with nightly.sh and upgrade.sh in ci/. Both scripts pass --no-simulate.
# The runner has the tag "ascend", the shell executor with bash, and opconform on its PATH.
# Add a pipeline schedule for the nightly job. For the upgrade check, run a pipeline with CANDIDATE set.
variables:
  CANN_ENV: /usr/local/Ascend/ascend-toolkit/set_env.sh
  HISTORY: /var/lib/opconform/history
  CANDIDATE:
    value: ""
    description: The set_env.sh of the CANN to try

.on-npus:
  tags: [ascend]
  resource_group: npus # one job at a time on the cards
  artifacts:
    when: always
    paths: [out]
    reports:
      junit: out/junit.xml

merge-request:
  extends: .on-npus
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - source "$CANN_ENV" || exit 4 # without the ||, a harmless error inside it ends the job
    - opconform run --no-simulate --tier ci -n auto --out=out/run --junitxml=out/junit.xml
  after_script:
    - opconform report out/run --out=out/report

nightly:
  extends: .on-npus
  timeout: 7h
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - bash ci/nightly.sh "$CANN_ENV" "$HISTORY" out --max-duration 6h --retries 1

upgrade:
  extends: .on-npus
  timeout: 4h
  rules:
    - if: $CI_PIPELINE_SOURCE == "web" && $CANDIDATE != ""
  script:
    - bash ci/upgrade.sh "$CANN_ENV" "$CANDIDATE" out
