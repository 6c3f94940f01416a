#!/bin/sh
# Stands in for a sluice that starts and never listens.
exec sleep 120
