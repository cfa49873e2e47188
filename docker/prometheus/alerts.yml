groups:
  - name: penstock
    rules:
      - alert: PenstockNoUsableKey
        expr: sum by (instance, upstream) (penstock_key_state{state=~"active|cooling"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No key of {{ $labels.upstream }} can serve calls."}
      - alert: PenstockKeyInvalid
        expr: penstock_key_state{state="invalid"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The provider rejects {{ $labels.key }} of {{ $labels.upstream }}."}
      - alert: PenstockQuotaLow
        expr: penstock_quota_remaining{limit=~".* per (day|month).*"} / penstock_quota_size < 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Under a tenth of a quota of {{ $labels.upstream }} is left."}
      - alert: PenstockCallsFailing
        expr: >-
          sum by (upstream) (rate(penstock_requests_total{code=~"429|50[234]"}[5m]))
          / sum by (upstream) (rate(penstock_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Over 5% of calls to {{ $labels.upstream }} are refused or fail."}
      - alert: PenstockLongWaits
        expr: histogram_quantile(0.9, sum by (upstream, le) (rate(penstock_queue_wait_seconds_bucket[5m]))) > 30
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A tenth of calls to {{ $labels.upstream }} wait over 30 s."}
      - alert: PenstockReloadFailed
        expr: penstock_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A bad configuration is being ignored."}
      - alert: PenstockStateUnwritable
        expr: penstock_state_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Usage cannot be saved, so calls that need it are refused."}
      - alert: PenstockStoreAway
        expr: penstock_store_up == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "A replica is living on its share of {{ $labels.upstream }}, without Redis."}
