# shellcheck shell=bash
# Named steps that may run side by side, for .ci/run. Each is timed, and a table of the times ends the log.
step_logs=$(mktemp -d)
declare -A running=()

end_steps() {
  local name
  for name in "${!running[@]}"; do
    kill -- "-${running[$name]}" 2>/dev/null && echo "Stopped: $name"
  done
  printf '\n%8s %8s %8s  %s\n' "wall s" "user s" "sys s" step
  awk -F '\t' '{ printf "%8d %8d %8d  %s\n", $1, $2, $3, $4 }' "$step_logs/times"
  printf '%8d %8s %8s  %s\n' $SECONDS "" "" "all, with the overlaps"
  rm -rf "$step_logs"
}
touch "$step_logs/times"
trap end_steps EXIT

# timed NAME COMMAND... The command has a shell of its own, so that `set -e` holds in it and a failure is timed too.
timed() {
  local TIMEFORMAT=$'%R\t%U\t%S\t'$1 status
  shift
  set +e
  { time { (set -e && "$@") 2>&3 3>&-; }; } 3>&2 2>>"$step_logs/times"
  status=$?
  set -e
  return $status
}

# now NAME COMMAND...
now() {
  step "$1"
  timed "$@"
}

# start NAME COMMAND... runs it in the background, in a process group that end_steps can stop.
start() {
  set -m
  timed "$@" </dev/null >"$step_logs/$1.log" 2>&1 &
  set +m
  running[$1]=$!
}

# finish NAME waits for a step that was started, and shows its output.
finish() {
  local status=0
  step "$1"
  wait "${running[$1]}" || status=$?
  unset 'running[$1]'
  cat "$step_logs/$1.log"
  ((status == 0)) || fail "failed: $1"
}

# when_idle COMMAND... takes only the time that other steps leave. It lowers its shell's priority, so it is for `start`.
when_idle() {
  renice -n 19 -p $BASHPID >/dev/null
  "$@"
}
