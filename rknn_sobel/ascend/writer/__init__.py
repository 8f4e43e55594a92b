"""From tile plans to the text of a project. ``templates/`` is laid out as a project is."""
