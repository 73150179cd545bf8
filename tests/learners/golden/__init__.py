"""Model files of each format version, which every later release must open.

`python -m tests.learners.golden` writes those of a new version; old ones never change.
"""
