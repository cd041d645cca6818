# colcon does not look inside a package. This makes the clone a workspace of both packages.
build:
  base-paths: [., interfaces]
test:
  base-paths: [., interfaces]
list:
  base-paths: [., interfaces]
