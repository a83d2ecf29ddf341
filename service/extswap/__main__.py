from extswap.cli import main

main()
