.PHONY: demo test test-long lint

demo:
	scripts/setup.sh
	.venv/bin/rknn-sobel run -o demo/edges.png

test:
	scripts/setup.sh test
	.venv/bin/pytest -n auto --dist worksteal

test-long:
	scripts/setup.sh test
	.venv/bin/pytest -n auto --dist worksteal --long

lint:
	scripts/setup.sh test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
