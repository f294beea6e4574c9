# An ordinary user, whose systemd has no cpu controller to give.
source "${0%/*}/common.sh"
export ALLOT_DIR=/home/ann/state
as_ann() { runuser -u ann -- "$@"; }
manager=user@$(id -u ann).service

runuser -l ann -c "ALLOT_DIR=$ALLOT_DIR allot up --embedded --port 0" >/dev/null
cd /home/ann
is_limited as_ann allot run --mem 32M -- sh -c "$GREEDY"
controllers=$(cat /sys/fs/cgroup/user.slice/*/"$manager"/allot.slice/*.scope/cgroup.controllers)
[[ $controllers == "memory pids" ]]
passed "a user gets a scope from their own systemd, without the cpu controller"

# The session has ended, and only this keeps systemd from stopping the user's scopes.
[[ $(loginctl show-user ann --property=Sessions) == Sessions=?* ]]
as_ann allot down >/dev/null
eventually "! systemctl is-active --quiet $manager"
passed "it outlives the logout, and leaves nothing after down"
