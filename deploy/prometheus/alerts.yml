# Alerts on reckon and the clusters that it keeps. docs/alerts.md says what to do about each.
#
# Several daemons may export one cluster. Only the one that leads it is believed, and an alert
# about a cluster names no instance, so it is the same alert after a takeover. keep_firing_for,
# which takes Prometheus 2.42, carries it across the gap.
groups:
  - name: reckon-etcd
    rules:
      # A cluster that has yet to be founded has no voters.
      - alert: ReckonQuorumLost
        expr: |
          max by (cluster) (reckon_etcd_has_quorum and on (cluster, instance) reckon_leader == 1) == 0
          unless on (cluster) sum by (cluster) (reckon_etcd_voters and on (cluster, instance) reckon_leader == 1) == 0
        for: 1m
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: No etcd voter of {{ $labels.cluster }} is seen to serve.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonquorumlost

      - alert: ReckonDataInDispute
        expr: |
          max by (cluster, reason) (reckon_blocked{reason=~"SplitBrain|RevisionWentBack"} > 0 and on (cluster, instance) reckon_leader == 1)
        for: 1m
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: The etcd members of {{ $labels.cluster }} disagree on their data, or have lost writes ({{ $labels.reason }}).
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckondataindispute

      # It takes a voter that is down unasked, so maintenance and a cluster of one or two are quiet.
      - alert: ReckonNoFailureTolerance
        expr: |
          max by (cluster) (
            reckon_etcd_failure_tolerance == 0 and on (cluster, instance) reckon_leader == 1
            and on (cluster, instance) reckon_etcd_has_quorum == 1
            and on (cluster, instance) reckon_etcd_voters{condition="down"} > 0
          )
        for: 5m
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: An etcd voter of {{ $labels.cluster }} is down, and one more would stop it.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonnofailuretolerance

      - alert: ReckonDatabaseNearQuota
        expr: |
          max by (cluster) (reckon_etcd_db_size_bytes / on (cluster, instance) group_left reckon_etcd_quota_bytes and on (cluster, instance) reckon_leader == 1) > 0.8
        for: 15m
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: The database of {{ $labels.cluster }} fills {{ $value | humanizePercentage }} of its quota.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckondatabasenearquota

      - alert: ReckonDatabaseAlmostFull
        expr: |
          max by (cluster) (reckon_etcd_db_size_bytes / on (cluster, instance) group_left reckon_etcd_quota_bytes and on (cluster, instance) reckon_leader == 1) > 0.95
        for: 2m
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: The database of {{ $labels.cluster }} fills {{ $value | humanizePercentage }} of its quota, at which etcd refuses writes.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckondatabasealmostfull

      # Before the first backup, the time of the last is 0.
      - alert: ReckonBackupStale
        expr: |
          max by (cluster) (
            time() - reckon_backup_last_success_timestamp_seconds > 2 * reckon_backup_period_seconds
            and on (cluster, instance) reckon_leader == 1
          ) and on (cluster) sum by (cluster) (reckon_etcd_voters and on (cluster, instance) reckon_leader == 1) > 0
        for: 15m
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: No backup of {{ $labels.cluster }} has succeeded for two periods.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonbackupstale

      - alert: ReckonWritesNotRecorded
        expr: |
          max by (cluster) (
            time() - (reckon_backup_recoverable_timestamp_seconds > 0) > 300
            and on (cluster, instance) reckon_backup_continuous == 1
            and on (cluster, instance) reckon_leader == 1
          )
        for: 5m
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: The writes to {{ $labels.cluster }} are not being recorded.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonwritesnotrecorded

  - name: reckon-cluster
    rules:
      - alert: ReckonNotConverged
        expr: |
          max by (cluster) (
            reckon_cluster_converged == 0 and on (cluster, instance) reckon_leader == 1
            unless on (cluster, instance) reckon_blocked{reason="InMaintenance"}
            unless on (cluster, instance) reckon_cluster_scheduled == 1
          )
        for: 1h
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: The hosts of {{ $labels.cluster }} have differed from its file for an hour.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonnotconverged

      # The reasons that are left out have alerts of their own, or are what an operator asked for.
      - alert: ReckonBlocked
        expr: |
          max by (cluster, reason) (
            reckon_blocked{reason!~"Unreachable|QuorumLost|SplitBrain|RevisionWentBack|FileRejected|InMaintenance"} > 0
            and on (cluster, instance) reckon_leader == 1
            unless (
              reckon_blocked{reason="QuorumAtRisk"}
              and on (cluster, instance) reckon_etcd_voters{condition="maintenance"} > 0
              and on (cluster, instance) reckon_etcd_voters{condition="down"} == 0
            )
          )
        for: 10m
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.cluster }} is blocked by {{ $labels.reason }}, and needs a person.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonblocked

      - alert: ReckonFileRejected
        expr: |
          max by (cluster) (reckon_revision_valid and on (cluster, instance) reckon_leader == 1) == 0
        for: 5m
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: The file of {{ $labels.cluster }} is rejected, so its edits do nothing.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonfilerejected

      - alert: ReckonHostUnreachable
        expr: |
          max by (cluster, node) (
            reckon_host_reachable == 0 and on (cluster, instance) reckon_leader == 1
            unless on (cluster, instance, node) reckon_host_maintenance == 1
          )
        for: 5m
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: Host {{ $labels.node }} of {{ $labels.cluster }} cannot be observed.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonhostunreachable

      # Each daemon counts what it saw while it led, so counters are summed.
      - alert: ReckonRepeatedDrift
        expr: |
          sum by (cluster, node) (increase(reckon_host_drift_total[3h])) >= 3
          and on (cluster, node) (reckon_host_maintenance == 0 and on (cluster, instance) reckon_leader == 1)
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing host {{ $labels.node }} of {{ $labels.cluster }}.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonrepeateddrift

      # A failing action is tried at least every 5 minutes. One failure leaves the window before this fires.
      - alert: ReckonActionsFailing
        expr: |
          sum by (cluster, action) (increase(reckon_actions_total{result="failed"}[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The action {{ $labels.action }} keeps failing in {{ $labels.cluster }}.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonactionsfailing

      # Measured against certificates.renewBefore, so that short-lived certificates are quiet while they are renewed.
      - alert: ReckonCertificateExpiring
        expr: |
          min by (cluster, certificate) (
            reckon_certificate_expiry_timestamp_seconds - time() and on (cluster, instance) reckon_leader == 1
            unless on (cluster, instance, node) reckon_host_maintenance == 1
          ) < on (cluster) group_left max by (cluster) (reckon_certificate_renew_before_seconds and on (cluster, instance) reckon_leader == 1) / 2
        for: 15m
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: The certificate {{ $labels.certificate }} of {{ $labels.cluster }} is overdue for renewal.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckoncertificateexpiring

      - alert: ReckonCertificateAboutToExpire
        expr: |
          min by (cluster, certificate) (
            reckon_certificate_expiry_timestamp_seconds - time() and on (cluster, instance) reckon_leader == 1
            unless on (cluster, instance, node) reckon_host_maintenance == 1
          ) < on (cluster) group_left max by (cluster) (reckon_certificate_renew_before_seconds and on (cluster, instance) reckon_leader == 1) / 20
        for: 5m
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: The certificate {{ $labels.certificate }} of {{ $labels.cluster }} is about to expire, or has.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckoncertificateabouttoexpire

  - name: reckon-daemon
    rules:
      # A daemon that is down names no cluster, so those that it last named count.
      - alert: ReckonNoLeader
        expr: |
          group by (cluster) (
            reckon_leader or (last_over_time(reckon_leader[1d]) and on (job, instance) up == 0)
          ) unless on (cluster) reckon_leader == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No daemon keeps {{ $labels.cluster }}, so nothing repairs it or alerts on it.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonnoleader

      - alert: ReckonNotObserving
        expr: |
          group by (cluster) (
            reckon_host_maintenance == 0 and on (cluster, instance) reckon_leader == 1
            unless on (cluster, instance) time() - reckon_last_observation_timestamp_seconds < 300
          )
        for: 5m
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon has not seen any host of {{ $labels.cluster }} for minutes.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonnotobserving

      - alert: ReckonNotificationsStuck
        expr: |
          group by (cluster, receiver) (time() - (reckon_notification_waiting_since_timestamp_seconds > 0) > 300)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events of {{ $labels.cluster }} do not reach the receiver {{ $labels.receiver }}.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckonnotificationsstuck

      - alert: ReckonDaemonDown
        expr: |
          up{job="reckon"} == 0 or absent(up{job="reckon"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Prometheus cannot scrape reckon{{ with $labels.instance }} at {{ . }}{{ end }}.
          runbook_url: https://github.com/reckon/reckon/blob/main/docs/alerts.md#reckondaemondown
