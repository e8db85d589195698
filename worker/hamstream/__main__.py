from hamstream.cli.main import main

main()
