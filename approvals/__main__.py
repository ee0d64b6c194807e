import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"] and sys.platform != "win32":
        from approvals.adapters.claude_code.forward import forward

        forward(sys.argv[2:])
    from approvals import cli

    cli.main(prog_name="approvals")


if __name__ == "__main__":
    main()
