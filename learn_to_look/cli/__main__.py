from learn_to_look.cli import main

raise SystemExit(main())
