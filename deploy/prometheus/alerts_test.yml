# For: promtool test rules alerts_test.yml
#
# Each check lists every alert that is firing then, so one that should be quiet fails it too.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a voter fails and is repaired
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_last_observation_timestamp_seconds{cluster="prod", job="reckon", instance="a"}', values: 0+60x200}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="a"}', values: 1x60}
      - {series: 'reckon_etcd_failure_tolerance{cluster="prod", job="reckon", instance="a"}', values: 1x9 0x19 1x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="serving"}', values: 3x9 2x19 3x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="maintenance"}', values: 0x60}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="down"}', values: 0x9 1x19 0x30}
      - {series: 'reckon_host_reachable{cluster="prod", job="reckon", instance="a", node="h1"}', values: 1x9 0x19 1x30}
      - {series: 'reckon_host_maintenance{cluster="prod", job="reckon", instance="a", node="h1"}', values: 0x60}
      - {series: 'reckon_blocked{cluster="prod", job="reckon", instance="a", reason="Unreachable"}', values: _x10 1x19 stale}
    promql_expr_test:
      - eval_time: 14m
        expr: &firing count without (alertstate) (ALERTS{alertstate="firing"})
      - eval_time: 29m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonNoFailureTolerance", severity="critical", cluster="prod"}'}
          - {value: 1, labels: '{alertname="ReckonHostUnreachable", severity="warning", cluster="prod", node="h1"}'}
      - {eval_time: 33m, expr: *firing}

  - name: a host in maintenance pages no one, though it is off and holds up an edit
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_last_observation_timestamp_seconds{cluster="prod", job="reckon", instance="a"}', values: 0+60x200}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="a"}', values: 1x120}
      - {series: 'reckon_etcd_failure_tolerance{cluster="prod", job="reckon", instance="a"}', values: 0x120}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="serving"}', values: 2x120}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="maintenance"}', values: 1x120}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="down"}', values: 0x120}
      - {series: 'reckon_host_reachable{cluster="prod", job="reckon", instance="a", node="h1"}', values: 0x120}
      - {series: 'reckon_host_maintenance{cluster="prod", job="reckon", instance="a", node="h1"}', values: 1x120}
      - {series: 'reckon_host_drift_total{cluster="prod", job="reckon", instance="a", node="h1"}', values: 0 1 2 3 4x116}
      - {series: 'reckon_cluster_converged{cluster="prod", job="reckon", instance="a"}', values: 0x120}
      - {series: 'reckon_blocked{cluster="prod", job="reckon", instance="a", reason="InMaintenance"}', values: 1x120}
      - {series: 'reckon_blocked{cluster="prod", job="reckon", instance="a", reason="QuorumAtRisk"}', values: 2x120}
      - {series: 'reckon_certificate_expiry_timestamp_seconds{cluster="prod", job="reckon", instance="a", node="h1", certificate="etcd-peer"}', values: 60x120}
      - {series: 'reckon_certificate_renew_before_seconds{cluster="prod", job="reckon", instance="a"}', values: 86400x120}
    promql_expr_test:
      - {eval_time: 2h, expr: *firing}

  - name: a voter of five fails while another is in maintenance
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="a"}', values: 1x30}
      - {series: 'reckon_etcd_failure_tolerance{cluster="prod", job="reckon", instance="a"}', values: 0x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="serving"}', values: 3x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="maintenance"}', values: 1x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="down"}', values: 1x30}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonNoFailureTolerance", severity="critical", cluster="prod"}'}

  - name: a voter of five fails alone
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="a"}', values: 1x30}
      - {series: 'reckon_etcd_failure_tolerance{cluster="prod", job="reckon", instance="a"}', values: 1x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="serving"}', values: 4x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="maintenance"}', values: 0x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="down"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing}

  - name: a lone voter never had a tolerance
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="a"}', values: 1x30}
      - {series: 'reckon_etcd_failure_tolerance{cluster="prod", job="reckon", instance="a"}', values: 0x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="serving"}', values: 1x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="maintenance"}', values: 0x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="down"}', values: 0x30}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing}

  - name: quorum is lost
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="a"}', values: 1x9 0x20}
      - {series: 'reckon_etcd_failure_tolerance{cluster="prod", job="reckon", instance="a"}', values: 1x9 0x20}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="serving"}', values: 3x9 0x20}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="maintenance"}', values: 0x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="down"}', values: 0x9 3x20}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonQuorumLost", severity="critical", cluster="prod"}'}
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonQuorumLost", severity="critical", cluster="prod"}'}

  - name: members disagree
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_blocked{cluster="prod", job="reckon", instance="a", reason="SplitBrain"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonDataInDispute", severity="critical", cluster="prod", reason="SplitBrain"}'}

  - name: an external etcd stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="a"}', values: 0x10}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonQuorumLost", severity="critical", cluster="prod"}'}

  - name: a cluster that is not founded yet has lost nothing
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="a"}', values: 0x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="serving"}', values: 0x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="maintenance"}', values: 0x30}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="down"}', values: 0x30}
      - {series: 'reckon_backup_last_success_timestamp_seconds{cluster="prod", job="reckon", instance="a"}', values: 0x30}
      - {series: 'reckon_backup_period_seconds{cluster="prod", job="reckon", instance="a"}', values: 60x30}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing}

  - name: a node that is removed takes its alert with it
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_last_observation_timestamp_seconds{cluster="prod", job="reckon", instance="a"}', values: 0+60x200}
      - {series: 'reckon_host_reachable{cluster="prod", job="reckon", instance="a", node="w1"}', values: 0x9 stale}
      - {series: 'reckon_host_maintenance{cluster="prod", job="reckon", instance="a", node="w1"}', values: 0x9 stale}
      - {series: 'reckon_host_drift_total{cluster="prod", job="reckon", instance="a", node="w1"}', values: 0 1 2 3x6 stale}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonHostUnreachable", severity="warning", cluster="prod", node="w1"}'}
          - {value: 1, labels: '{alertname="ReckonRepeatedDrift", severity="warning", cluster="prod", node="w1"}'}
      - {eval_time: 13m, expr: *firing}

  - name: a block stands, and the cluster does not converge
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_cluster_converged{cluster="prod", job="reckon", instance="a"}', values: 0x70}
      - {series: 'reckon_blocked{cluster="prod", job="reckon", instance="a", reason="HostKeyChanged"}', values: 40x70}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - eval_time: 59m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonBlocked", severity="warning", cluster="prod", reason="HostKeyChanged"}'}
      - eval_time: 1h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonBlocked", severity="warning", cluster="prod", reason="HostKeyChanged"}'}
          - {value: 1, labels: '{alertname="ReckonNotConverged", severity="warning", cluster="prod"}'}

  - name: the work waits for a window, and is then slow
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_cluster_converged{cluster="prod", job="reckon", instance="a"}', values: 0x200}
      - {series: 'reckon_cluster_scheduled{cluster="prod", job="reckon", instance="a"}', values: 1x119 0x80}
    promql_expr_test:
      - {eval_time: 179m, expr: *firing}
      - eval_time: 3h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonNotConverged", severity="warning", cluster="prod"}'}

  - name: the file is rejected
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_revision_valid{cluster="prod", job="reckon", instance="a"}', values: 0x30}
      - {series: 'reckon_blocked{cluster="prod", job="reckon", instance="a", reason="FileRejected"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonFileRejected", severity="warning", cluster="prod"}'}

  - name: one host drifts three times, and another twice
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_last_observation_timestamp_seconds{cluster="prod", job="reckon", instance="a"}', values: 0+60x200}
      - {series: 'reckon_host_maintenance{cluster="prod", job="reckon", instance="a", node="w1"}', values: 0x120}
      - {series: 'reckon_host_maintenance{cluster="prod", job="reckon", instance="a", node="w2"}', values: 0x120}
      - {series: 'reckon_host_drift_total{cluster="prod", job="reckon", instance="a", node="w1"}', values: 0x29 1x29 2x29 3x30}
      - {series: 'reckon_host_drift_total{cluster="prod", job="reckon", instance="a", node="w2"}', values: 0x29 1x29 2x60}
    promql_expr_test:
      - {eval_time: 89m, expr: *firing}
      - eval_time: 2h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonRepeatedDrift", severity="warning", cluster="prod", node="w1"}'}

  - name: one action fails at every try, and another only at first
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_actions_total{cluster="prod", job="reckon", instance="a", action="join", result="failed"}', values: 1x4 2x4 3x4 4x4 5x4 6x4 7x30}
      - {series: 'reckon_actions_total{cluster="prod", job="reckon", instance="a", action="pull", result="failed"}', values: 1 4x60}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing}
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonActionsFailing", severity="warning", cluster="prod", action="join"}'}
      - {eval_time: 45m, expr: *firing}

  - name: one certificate is renewed on time, and another never
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_certificate_renew_before_seconds{cluster="prod", job="reckon", instance="a"}', values: 7200x200}
      - {series: 'reckon_certificate_expiry_timestamp_seconds{cluster="prod", job="reckon", instance="a", node="h1", certificate="etcd-server"}', values: 7200x4 28800x195}
      - {series: 'reckon_certificate_expiry_timestamp_seconds{cluster="prod", job="reckon", instance="a", node="h1", certificate="etcd-peer"}', values: 7200x200}
      - {series: 'reckon_certificate_expiry_timestamp_seconds{cluster="prod", job="reckon", instance="a", node="h2", certificate="etcd-peer"}', values: 7200x200}
    promql_expr_test:
      - {eval_time: 75m, expr: *firing}
      - eval_time: 76m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonCertificateExpiring", severity="warning", cluster="prod", certificate="etcd-peer"}'}
      - eval_time: 2h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonCertificateExpiring", severity="warning", cluster="prod", certificate="etcd-peer"}'}
          - {value: 1, labels: '{alertname="ReckonCertificateAboutToExpire", severity="critical", cluster="prod", certificate="etcd-peer"}'}

  - name: backups stop, and start again
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_etcd_voters{cluster="prod", job="reckon", instance="a", condition="serving"}', values: 3x120}
      - {series: 'reckon_backup_period_seconds{cluster="prod", job="reckon", instance="a"}', values: 1800x120}
      - {series: 'reckon_backup_last_success_timestamp_seconds{cluster="prod", job="reckon", instance="a"}', values: 0x89 5400x30}
    promql_expr_test:
      - {eval_time: 75m, expr: *firing}
      - eval_time: 76m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonBackupStale", severity="warning", cluster="prod"}'}
      - {eval_time: 95m, expr: *firing}

  - name: recording stops, and starts again, while another cluster has it off
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_backup_continuous{cluster="prod", job="reckon", instance="a"}', values: 1x60}
      - {series: 'reckon_backup_recoverable_timestamp_seconds{cluster="prod", job="reckon", instance="a"}', values: 0+60x10 600x19 1860+60x20}
      - {series: 'reckon_leader{cluster="test", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_backup_continuous{cluster="test", job="reckon", instance="a"}', values: 0x60}
      - {series: 'reckon_backup_recoverable_timestamp_seconds{cluster="test", job="reckon", instance="a"}', values: 60x60}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing}
      - eval_time: 21m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonWritesNotRecorded", severity="warning", cluster="prod"}'}
      - {eval_time: 35m, expr: *firing}

  - name: a database grows
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_etcd_quota_bytes{cluster="prod", job="reckon", instance="a"}', values: 1000x60}
      - {series: 'reckon_etcd_db_size_bytes{cluster="prod", job="reckon", instance="a", member="h1"}', values: 500x60}
      - {series: 'reckon_etcd_db_size_bytes{cluster="prod", job="reckon", instance="a", member="h2"}', values: 790x19 850x19 960x20}
    promql_expr_test:
      - {eval_time: 34m, expr: *firing}
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonDatabaseNearQuota", severity="warning", cluster="prod"}'}
      - eval_time: 42m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonDatabaseNearQuota", severity="warning", cluster="prod"}'}
          - {value: 1, labels: '{alertname="ReckonDatabaseAlmostFull", severity="critical", cluster="prod"}'}

  - name: the daemon stops looking
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_host_maintenance{cluster="prod", job="reckon", instance="a", node="h1"}', values: 0x30}
      - {series: 'reckon_last_observation_timestamp_seconds{cluster="prod", job="reckon", instance="a"}', values: 0+60x10 600x19}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonNotObserving", severity="critical", cluster="prod"}'}

  - name: the daemon has not seen a host since it started
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_host_maintenance{cluster="prod", job="reckon", instance="a", node="h1"}', values: 0x30}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonNotObserving", severity="critical", cluster="prod"}'}

  - name: the only daemon is down
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x9 0x120}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x9 stale}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - eval_time: 2h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonNoLeader", severity="critical", cluster="prod"}'}
          - {value: 1, labels: '{alertname="ReckonDaemonDown", severity="warning", job="reckon", instance="a"}'}

  - name: the daemon cannot write its log, so what it shows is old
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x30}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 0x30}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="a"}', values: 0x30}
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonNoLeader", severity="critical", cluster="prod"}'}

  - name: no daemon is scraped at all
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1 stale}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonDaemonDown", severity="warning", job="reckon"}'}

  - name: a standby with an old view is not believed
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="a"}', values: 1x90}
      - {series: 'reckon_cluster_converged{cluster="prod", job="reckon", instance="a"}', values: 1x90}
      - {series: 'up{job="reckon", instance="b"}', values: 1x90}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="b"}', values: 0x90}
      - {series: 'reckon_etcd_has_quorum{cluster="prod", job="reckon", instance="b"}', values: 0x90}
      - {series: 'reckon_cluster_converged{cluster="prod", job="reckon", instance="b"}', values: 0x90}
      - {series: 'reckon_revision_valid{cluster="prod", job="reckon", instance="b"}', values: 0x90}
      - {series: 'reckon_blocked{cluster="prod", job="reckon", instance="b", reason="LowDisk"}', values: 1x90}
      - {series: 'reckon_host_reachable{cluster="prod", job="reckon", instance="b", node="h1"}', values: 0x90}
      - {series: 'reckon_host_maintenance{cluster="prod", job="reckon", instance="b", node="h1"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 90m, expr: *firing}

  - name: an alert lasts through a takeover
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x19 0x20}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x19 stale}
      - {series: 'reckon_blocked{cluster="prod", job="reckon", instance="a", reason="LowDisk"}', values: 1x19 stale}
      - {series: 'up{job="reckon", instance="b"}', values: 1x40}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="b"}', values: 0x20 1x19}
      - {series: 'reckon_blocked{cluster="prod", job="reckon", instance="b", reason="LowDisk"}', values: _x21 1x19}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonBlocked", severity="warning", cluster="prod", reason="LowDisk"}'}
      - eval_time: 22m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonBlocked", severity="warning", cluster="prod", reason="LowDisk"}'}
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonBlocked", severity="warning", cluster="prod", reason="LowDisk"}'}
          - {value: 1, labels: '{alertname="ReckonDaemonDown", severity="warning", job="reckon", instance="a"}'}

  - name: one receiver is away for a moment, and another for long
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x60}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x60}
      - {series: 'reckon_notification_waiting_since_timestamp_seconds{cluster="prod", job="reckon", instance="a", receiver="chat"}', values: 0x9 600x6 0x40}
      - {series: 'reckon_notification_waiting_since_timestamp_seconds{cluster="prod", job="reckon", instance="a", receiver="audit"}', values: 0x9 600x19 0x30}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing}
      - eval_time: 22m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="ReckonNotificationsStuck", severity="warning", cluster="prod", receiver="audit"}'}
      - {eval_time: 31m, expr: *firing}

  - name: summaries name what is wrong
    interval: 1m
    input_series:
      - {series: 'up{job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_leader{cluster="prod", job="reckon", instance="a"}', values: 1x200}
      - {series: 'reckon_etcd_quota_bytes{cluster="prod", job="reckon", instance="a"}', values: 1000x20}
      - {series: 'reckon_etcd_db_size_bytes{cluster="prod", job="reckon", instance="a", member="h1"}', values: 850x20}
      - {series: 'up{job="reckon", instance="b"}', values: 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: ReckonDatabaseNearQuota
        exp_alerts:
          - exp_labels: {severity: warning, cluster: prod}
            exp_annotations:
              summary: The database of prod fills 85% of its quota.
              runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckondatabasenearquota
      - eval_time: 20m
        alertname: ReckonDaemonDown
        exp_alerts:
          - exp_labels: {severity: warning, job: reckon, instance: b}
            exp_annotations:
              summary: Prometheus cannot scrape reckon at b.
              runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckondaemondown
