from approvals.cli import main

main(prog_name="approvals")
