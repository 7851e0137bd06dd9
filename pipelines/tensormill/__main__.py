from tensormill.cli import main

main()
