#!/bin/sh
# Packs Debian's zsh, fish and tcsh into $1/shells.tar, with what the host image
# lacks for them. They are not in the image, where fish would bring Python.
set -eu
umask 022

bootstrap "$1/debian" --mode=chrootless --variant=extract --include=zsh,fish,tcsh
cd "$1/debian"
[ -L bin ] || cp --archive bin/zsh bin/tcsh usr/bin/
tar -cf ../shells.tar usr/bin/zsh usr/bin/fish usr/bin/tcsh usr/share/fish usr/lib/*/zsh usr/lib/*/libpcre2-32.so.*
cd ..
rm -rf debian
