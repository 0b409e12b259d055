from faircall.cli import main

main()
