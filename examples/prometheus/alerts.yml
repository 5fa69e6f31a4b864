# Alerts on the metrics of bloomgate.lua. The bf_key_ metrics exist for the keys in its WATCHED list.
groups:
  - name: bloomgate
    rules:
      - alert: BloomgateFilterLost
        expr: >
          increase(redis_script_values{key="bf_lookups_not_found"}[5m]) > 0
          or redis_script_values{key=~"bf_key_found:.*"} == 0
        labels: { severity: critical }
        annotations:
          summary: A filter is missing, so its database is unguarded. Load it again.

      - alert: BloomgateFilterStale
        expr: redis_script_values{key="bf_stale"} > 0
        # Longer than a job with `load --replace --if-stale` takes to reload the filter.
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: A filter may have lost items, so its database is unguarded. `bloomgate list` names it. Reload it.

      - alert: BloomgateAddsRefused
        expr: >
          increase(redis_script_values{key="bf_refusals_full"}[5m]) > 0
          or increase(redis_script_values{key="bf_refusals_memory"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: Adds are rejected, because a filter is full or a memory limit is reached.

      - alert: BloomgateFilterOutgrown
        expr: >
          redis_script_values{key=~"bf_key_used:.*"} > 0.95
          or increase(redis_script_values{key="bf_growths"}[1h]) > 0
        labels: { severity: info }
        annotations:
          summary: A filter is near its capacity, or has scaled. Reload it with a larger capacity.

      - alert: BloomgateRateAbovePromise
        # The rate is estimated from a sample of the bits, hence the margin.
        expr: redis_script_values{key=~"bf_key_error_ratio:.*"} > 1.2
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A filter exceeds its target false-positive rate. Finish its rebuild, or reload it.

      - alert: BloomgateLoaderDied
        expr: >
          redis_script_values{key="bf_filling"} > 0
          or redis_script_values{key="bf_rebuilding"} > 0
          or redis_script_values{key="bf_loading"} > 0
        # Longer than the slowest load.
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A load is unfinished. `bloomgate list` names its filter.
