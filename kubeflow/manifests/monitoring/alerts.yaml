# Example rules for Prometheus's rule_files, or for the spec of a PrometheusRule.
# The waits are for the monitor's default window of an hour.
groups:
  - name: histoline
    rules:
      # The limit already allows for a window that holds few images, or one patient's.
      - alert: HistolineShift
        expr: histoline_monitor_shift_distance{patients="1"} > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Images differ from the training data in {{ $labels.part }}. Label some, and run histoline evaluate.

      # A smaller shift could be one unusual slide, which leaves the window after an hour.
      - alert: HistolineLastingShift
        expr: histoline_monitor_shift_distance{patients="5"} > 1
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: For hours, images have differed a little from the training data in {{ $labels.part }}.

      # This too waits for one bad slide to leave the window.
      - alert: HistolineFlags
        expr: |
          histoline_monitor_flag_share{flag!="any"}
            - (histoline_monitor_usual_flag_share or 0 * histoline_monitor_flag_share) > 0.2
          and ignoring (flag) histoline_monitor_screened_images >= 100
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: The flag {{ $labels.flag }} is over 20 points more common than in the held-out images.

      # Against the last week, since a test split's mix is seldom a laboratory's.
      - alert: HistolineClassMix
        expr: |
          histoline_monitor_class_share - avg_over_time(histoline_monitor_class_share[7d]) > 0.3
          and ignoring (class) histoline_monitor_images >= 100
        for: 4h
        labels: {severity: info}
        annotations:
          summary: The class {{ $labels.class }} is called over 30 points more often than in the last week.

      - alert: HistolineMonitorDown
        expr: |
          absent(histoline_monitor_read_timestamp_seconds)
          or time() - histoline_monitor_read_timestamp_seconds > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The monitor is not reading the request logs.

      # From the server's or the relay's own metrics.
      - alert: HistolineLogsDropped
        expr: increase(histoline_logged_requests_total{outcome="dropped"}[1h]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Requests are answered but not logged. Is the logs' disk full?

      # Three days outlast a weekend.
      - alert: HistolineNothingLogged
        expr: |
          histoline_monitor_log_files
          unless time() - max without (version) (histoline_monitor_last_request_timestamp_seconds) < 3 * 86400
        for: 1h
        labels: {severity: info}
        annotations:
          summary: No request has been logged for three days.

      - alert: HistolineVersionUnknown
        expr: histoline_monitor_version_known == 0 and histoline_monitor_images > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The monitor cannot find version {{ $labels.version }}, so it would miss a shift.

      - alert: HistolineLogsUnreadable
        expr: histoline_monitor_unread_files > 0 or delta(histoline_monitor_damaged_places[1h]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Some request logs cannot be read. The monitor's page says why.
