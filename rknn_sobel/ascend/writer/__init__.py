"""From tile plans to the text of a project. The templates lie in ``templates/``, as the project's files do."""
