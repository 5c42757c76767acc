# Finds or takes delivery of the agent, and becomes it. The client sets $mark and
# $first, sends all this as one command, and writes nothing more until it is asked:
# a shell reads ahead, and would swallow it.
say() { printf '\n%s %s\n' "$mark" "$*"; }
unfit() { say unfit "$dir: $*"; }
sound() { [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$sum  -" ]; }

start() {
	why=$("$agent" version 2>&1 </dev/null) || { unfit "the agent does not run there: $why"; return; }
	umask "$mask"
	exec "$agent" relay
}

try() {
	dir=$1 agent=$1/$name part=$1/.part-$mark
	why=$(mkdir -p "$dir" 2>&1) || { unfit "$why"; return; }
	if [ -L "$dir" ] || [ ! -O "$dir" ]; then
		unfit "it is a link, or belongs to someone else"
		return
	fi
	chmod 700 "$dir" 2>/dev/null
	if [ -x "$agent" ] && sound "$agent"; then
		start
		return
	fi
	why=$({ echo '#!/bin/sh' >"$part" && chmod 700 "$part"; } 2>&1) || { rm -f "$part"; unfit "it cannot be written: $why"; return; }
	"$part" 2>/dev/null </dev/null || { rm -f "$part"; unfit "programs cannot run there (mounted noexec?)"; return; }
	say send
	# If the disk fills, the rest must still be read.
	why=$(head -c "$size" | { cat 2>&1 >"$part"; cat >/dev/null; })
	if sound "$part" && why=$(mv -f "$part" "$agent" 2>&1); then
		start
	else
		rm -f "$part"
		unfit "the agent did not arrive whole: ${why:-its checksum is wrong}"
	fi
}

# Startup files may have left a PATH without the standard tools.
for tool in uname id mkdir chmod head cat mv rm sha256sum; do
	command -v $tool >/dev/null || PATH=$PATH:/usr/bin:/bin
	command -v $tool >/dev/null || { say lacks $tool; exit 1; }
done
say machine "$(uname -s) $(uname -m)"
read -r name sum size || exit 1
mask=$(umask) own=aloft-$(id -u)
umask 077
case $first in
'') ;;
'~' | '~/'*) try "$HOME${first#?}/$own" ;;
*) try "$first/$own" ;;
esac
[ -z "$HOME" ] || try "$HOME/.aloft/bin"
case $TMPDIR in /tmp | /var/tmp) ;; /*) try "$TMPDIR/$own" ;; esac
for base in /tmp /var/tmp /dev/shm; do try "$base/$own"; done
say nowhere
exit 1
