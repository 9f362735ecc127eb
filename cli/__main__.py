from histoline.cli import main

main()
