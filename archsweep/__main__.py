from archsweep.cli.app import main

main()
