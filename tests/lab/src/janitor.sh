#!/bin/sh
# Usage: janitor.sh FOLDER, with "start PID" and "end PID" lines on standard input.
# The input closes however its writer dies. What still runs is then killed, and the folder removed.

trap '' HUP INT TERM

running=' '
while read -r event pid; do
    case $event in
    start) running="$running$pid " ;;
    end)
        case $running in
        *" $pid "*) running="${running%%" $pid "*} ${running#*" $pid "}" ;;
        esac
        ;;
    esac
done

for pid in $running; do
    kill -s KILL -- "-$pid"
done

# A dying server can still add a file.
rm -rf "$1" || { sleep 1 && rm -rf "$1"; }
