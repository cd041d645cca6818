from learn_to_look.nodes.estimator import main

main()
