from learn_to_look.nodes.saccade_planner import main

main()
