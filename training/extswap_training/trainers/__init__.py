"""One trainer for each module or package. Code that several trainers use is in `common`."""
