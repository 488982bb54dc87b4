"""A web page that draws a table panel with Grafana's own packages: see grafana_table.jsx."""

import shutil
from pathlib import Path

from .paths import cached
from .tools import need, npm_install, run

# Grafana 12 replaced its table. version: the table's export, and React's version
VERSIONS = {"11.6.1": ('require("@grafana/ui").Table', 18),
            "13.2.3": ('require("@grafana/ui/unstable").TableNG', 19)}
BUNDLE = """require("esbuild").buildSync({
  entryPoints: ["grafana_table.jsx"], bundle: true, outdir: ".", logLevel: "error",
  loader: {".ttf": "empty"}, define: {"process.env.NODE_ENV": '"production"', global: "window"}
})"""
PAGE = """<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="grafana_table.css">
<style>* {box-sizing: border-box}</style>
<body><script>process = {env: {}}</script><script src="grafana_table.js"></script>"""


def table_page(version: str, folder: Path) -> Path:
    table, react = VERSIONS[version]
    packages = [f"@grafana/ui@{version}", f"@grafana/data@{version}", f"react@{react}",
                f"react-dom@{react}", "esbuild"]
    modules = cached(f"grafana/{version}", lambda prefix: npm_install(prefix, packages))
    (folder / "node_modules").symlink_to(modules / "node_modules")
    (folder / "table.js").write_text(f"exports.Table = {table};")
    (folder / "index.html").write_text(PAGE)
    shutil.copy(Path(__file__).with_name("grafana_table.jsx"), folder)
    run(Path(need("npm")).with_name("node"), "--eval", BUNDLE, cwd=folder)
    return folder / "index.html"
