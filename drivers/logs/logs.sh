#!/bin/sh
# Prints a service's log from the journal or from the kubelet's files, so it needs no API, kubelet or containerd.
# shellcheck disable=SC2154 # The variables are set ahead of the script; see logs.go.

print_journal() {
  set -- --unit "$unit" --quiet --no-pager --all --output short-iso-precise --lines "${lines:-all}"
  # With both, some versions of journalctl print the first lines and others the last.
  [ -n "$lines" ] || set -- "$@" --since "@$since"
  journalctl "$@" ${follow:+--follow}
}

# pod_files lists the files of every run that the kubelet has kept, the oldest first.
pod_files() {
  stat -c '%.9Y %i_%W %s %n' -- "$pod_logs/kube-system_$pod-$node"_*/"$pod"/*.log* 2>/dev/null | sort -n
}

# print_news prints what the files have gained. It knows them by inode, since rotation renames them.
print_news() {
  while read -r changed id size file; do
    case $file in '' | *.tmp) continue ;; *.gz) if [ -z "$first" ] || [ -n "$lines" ]; then continue; fi ;; esac
    seen=0
    eval "seen=\${seen_$id:-0} seen_$id=$size"
    if [ "$size" -eq "$seen" ] || [ "${changed%.*}" -lt "$since" ]; then continue; fi
    [ "$size" -gt "$seen" ] || seen=0
    run=${file%.log*}
    [ "$run" = "${shown-}" ] || echo "-- run ${run##*/} of $pod --"
    shown=$run
    case $file in
      *.gz) gzip -dc -- "$file" ;;
      *) dd if="$file" bs=64K iflag=skip_bytes,count_bytes skip="$seen" count=$((size - seen)) status=none ;;
    esac | if [ -n "$first" ] && [ -n "$lines" ]; then tail -n "$lines"; else cat; fi
  done <<END
$(pod_files)
END
}

print_pod() {
  if [ -z "$follow$(pod_files)" ]; then
    echo "the kubelet has no log of $pod in $pod_logs; if it has not started the pod, reckon logs $node kubelet says why" >&2
    exit 1
  fi
  first=yes
  print_news
  first=
  while [ -n "$follow" ] && sleep 1; do print_news; done
}

# An adopted etcd is in a pod until it moves to its unit. Its manifest is hidden while the pod ends.
in_pod() {
  [ -n "$pod" ] || return
  [ -z "$unit" ] || [ -e "/etc/kubernetes/manifests/$pod.yaml" ] || [ -e "/etc/kubernetes/manifests/.$pod.yaml.reckon" ]
}

print_log() { if in_pod; then print_pod; else print_journal; fi; }

if [ -z "$bytes" ]; then
  print_log
else
  text=$(print_log) || exit
  # The cut leaves no part of a line.
  printf '\n%s\n' "$text" | tail -c "$bytes" | tail -n +2
fi
