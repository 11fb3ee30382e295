from evenhand._cli import main

main()
