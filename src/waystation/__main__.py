from waystation.cli.main import main

main()
