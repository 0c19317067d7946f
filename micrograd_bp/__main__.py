from micrograd_bp.cli import main

main()
