#!/bin/bash
# Joins standard input and output to a TCP connection, for as long as both
# last. See launcher.go for what may be written here.
read -r host port || exit
echo "$0:dialing"
{ exec 3<>"/dev/tcp/$host/$port"; } 2>&1 || exit
echo "$0:connected"
cat <&3 & cat <&0 >&3 & wait -n
# shellcheck disable=SC2046 # A list of numbers.
kill $(jobs -p)
