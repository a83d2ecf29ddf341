from extswap_training.cli import main

main()
