#!/bin/sh
# Stands for the program that it is linked as. It prints its name and its
# operands, joined by |, and fails if that line is $FAIL.
call=${0##*/}
while [ $# -gt 0 ]; do
  case $1 in
    -o) shift ;;
    -*) ;;
    *) call="$call|$1" ;;
  esac
  shift
done
echo "$call"
[ "$call" != "${FAIL-}" ]
