import sys

from rknn_sobel.cli.main import main

sys.exit(main())
