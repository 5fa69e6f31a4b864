# Input for `promtool test rules`: each unhealthy metric fires its alert, and healthy metrics fire none.
rule_files: [../../../examples/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'redis_script_values{key="bf_lookups_not_found"}', values: "0+1x70" }
      - { series: 'redis_script_values{key="bf_key_found:ids"}', values: "0x70" }
      - { series: 'redis_script_values{key="bf_stale"}', values: "1x70" }
      - { series: 'redis_script_values{key="bf_refusals_full"}', values: "0+1x70" }
      - { series: 'redis_script_values{key="bf_refusals_memory"}', values: "0+1x70" }
      - { series: 'redis_script_values{key="bf_key_used:ids"}', values: "0.99x70" }
      - { series: 'redis_script_values{key="bf_growths"}', values: "0+1x70" }
      - { series: 'redis_script_values{key="bf_key_error_ratio:ids"}', values: "2x70" }
      - { series: 'redis_script_values{key="bf_filling"}', values: "1x70" }
      - { series: 'redis_script_values{key="bf_rebuilding"}', values: "1x70" }
      - { series: 'redis_script_values{key="bf_loading"}', values: "1x70" }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - { labels: '{alertname="BloomgateFilterLost"}', value: 2 }
          - { labels: '{alertname="BloomgateFilterStale"}', value: 1 }
          - { labels: '{alertname="BloomgateAddsRefused"}', value: 2 }
          - { labels: '{alertname="BloomgateFilterOutgrown"}', value: 2 }
          - { labels: '{alertname="BloomgateRateAbovePromise"}', value: 1 }
          - { labels: '{alertname="BloomgateLoaderDied"}', value: 3 }
  - interval: 1m
    input_series:
      - { series: 'redis_script_values{key="bf_lookups_not_found"}', values: "7x70" }
      - { series: 'redis_script_values{key="bf_key_found:ids"}', values: "1x70" }
      - { series: 'redis_script_values{key="bf_key_used:ids"}', values: "0.9x70" }
      - { series: 'redis_script_values{key="bf_key_error_ratio:ids"}', values: "1x70" }
      - { series: 'redis_script_values{key="bf_rebuilding"}', values: "1x30 0x40" }
      - { series: 'redis_script_values{key="bf_stale"}', values: "0x50 1x8 0x10" }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 59m, exp_samples: [] }
      - { expr: ALERTS, eval_time: 65m, exp_samples: [] }
