# promtool test rules alerts_test.yml. Each series is healthy for nine minutes, and then not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'penstock_key_state{instance="a",upstream="api",key="k",state="active"}', values: 1x9 0x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PenstockNoUsableKey}
      - eval_time: 30m
        alertname: PenstockNoUsableKey
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, upstream: api}
            exp_annotations: {summary: "No key of api can serve calls."}
  - interval: 1m
    input_series:
      - {series: 'penstock_key_state{upstream="api",key="k",state="invalid"}', values: 0x9 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PenstockKeyInvalid}
      - eval_time: 30m
        alertname: PenstockKeyInvalid
        exp_alerts:
          - exp_labels: {severity: warning, upstream: api, key: k, state: invalid}
            exp_annotations: {summary: "The provider rejects k of api."}
  - interval: 1m
    input_series:
      - {series: 'penstock_quota_remaining{upstream="api",limit="500 requests per month"}', values: 400x9 20x30}
      - {series: 'penstock_quota_size{upstream="api",limit="500 requests per month"}', values: 500x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: PenstockQuotaLow}
      - eval_time: 30m
        alertname: PenstockQuotaLow
        exp_alerts:
          - exp_labels: {severity: warning, upstream: api, limit: 500 requests per month}
            exp_annotations: {summary: "Under a tenth of a quota of api is left."}
  - interval: 1m
    input_series:
      - {series: 'penstock_requests_total{upstream="api",code="200"}', values: 0+100x40}
      - {series: 'penstock_requests_total{upstream="api",code="429"}', values: 0x9 0+50x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PenstockCallsFailing}
      - eval_time: 30m
        alertname: PenstockCallsFailing
        exp_alerts:
          - exp_labels: {severity: critical, upstream: api}
            exp_annotations: {summary: "Over 5% of calls to api are refused or fail."}
  - interval: 1m
    input_series:
      - {series: 'penstock_queue_wait_seconds_bucket{upstream="api",le="30"}', values: 0+10x9 90x30}
      - {series: 'penstock_queue_wait_seconds_bucket{upstream="api",le="60"}', values: 0+10x40}
      - {series: 'penstock_queue_wait_seconds_bucket{upstream="api",le="+Inf"}', values: 0+10x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: PenstockLongWaits}
      - eval_time: 30m
        alertname: PenstockLongWaits
        exp_alerts:
          - exp_labels: {severity: warning, upstream: api}
            exp_annotations: {summary: "A tenth of calls to api wait over 30 s."}
  - interval: 1m
    input_series:
      - {series: 'penstock_config_last_reload_successful', values: 1x9 0x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PenstockReloadFailed}
      - eval_time: 30m
        alertname: PenstockReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A bad configuration is being ignored."}
  - interval: 1m
    input_series:
      - {series: 'penstock_state_writable', values: 1x9 0x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PenstockStateUnwritable}
      - eval_time: 30m
        alertname: PenstockStateUnwritable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Usage cannot be saved, so calls that need it are refused."}
  - interval: 1m
    input_series:
      - {series: 'penstock_store_up{upstream="api"}', values: 1x9 0x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PenstockStoreAway}
      - eval_time: 30m
        alertname: PenstockStoreAway
        exp_alerts:
          - exp_labels: {severity: warning, upstream: api}
            exp_annotations: {summary: "A replica is living on its share of api, without Redis."}
