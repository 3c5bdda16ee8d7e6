from sprat.cli import main

main()
