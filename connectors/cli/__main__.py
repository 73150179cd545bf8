from streamlin.connectors.cli import main

main()
