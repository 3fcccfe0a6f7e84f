"""The only code that imports pygit2 or starts git.

pygit2 reads and writes objects and reads refs. The git program does all that libgit2 does differently: merges, the
index, worktrees, signing, and anything that may need a blob which a partial clone lacks.
"""
