#!/usr/bin/env bash
# Draws the README's picture: the top of the demo's report. Needs omicsgpu and Chromium on the PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
omicsgpu demo --out "$folder"

flags=(--headless --disable-gpu --disable-background-networking --hide-scrollbars --window-size=1100,780)
if ((EUID == 0)); then
    # Chromium does not start as root otherwise.
    flags+=(--no-sandbox)
fi
chromium "${flags[@]}" --screenshot=docs/figures/report.png "file://$folder/report.html"
