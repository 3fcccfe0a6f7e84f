from gitloop.cli.main import main

main()
