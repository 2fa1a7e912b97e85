"""One file for each benchmark, which is found by its name. presets.py is a short example.

Its docstring is its help, and the first line stands in the list. `OPTIONS` is its command line, and
`run(bench)` measures. Packages beyond the group `bench` go into a `# /// script` block (PEP 723).
"""
