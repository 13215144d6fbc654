#!/bin/sh
# Goes before each script that installs Debian's packages into a folder.

# bootstrap DIR OPTION… runs mmdebstrap.
bootstrap() {
	suite=bookworm # its systemd still boots on cgroup v1
	target=$1
	shift
	set -- "$@" "$suite" "$target"
	# A machine that runs the same release knows the best mirror for it. Anywhere
	# else, Ubuntu included, mmdebstrap's default applies.
	for sources in /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list; do
		if grep -Eqs "^(Suites:|deb) (.* )?$suite( |\$)" "$sources"; then
			set -- "$@" "$sources"
			break
		fi
	done
	mmdebstrap "$@"
}
