cmake_minimum_required(VERSION 3.12)
project(learn_to_look_interfaces)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB definitions RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
  msg/*.msg srv/*.srv action/*.action)
rosidl_generate_interfaces(${PROJECT_NAME} ${definitions}
  DEPENDENCIES builtin_interfaces geometry_msgs sensor_msgs std_msgs)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
