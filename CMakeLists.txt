cmake_minimum_required(VERSION 3.20)
project(eye_detection_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB messages RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)

install(FILES ${messages} DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}/definitions")
foreach(directory config launch)
  install(DIRECTORY ${directory}/ DESTINATION share/${PROJECT_NAME}/${directory} PATTERN "__pycache__" EXCLUDE)
endforeach()
file(GLOB examples CONFIGURE_DEPENDS examples/*.py)
install(PROGRAMS ${examples} DESTINATION lib/${PROJECT_NAME})

# ament_cmake does not run setup.py, so its entry points are generated here.
function(install_entry_point name module)
  configure_file(cmake/program.in "programs/${name}" @ONLY)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/programs/${name}" DESTINATION lib/${PROJECT_NAME})
endfunction()
install_entry_point(eye_detector eye_detection_ros.node.main)
install_entry_point(eye-detect eye_detection_ros.cli.main)
install(PROGRAMS cmake/eye-detect DESTINATION bin)

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  # In the source directory, the source tree would shadow the installed package.
  ament_add_pytest_test(installed_workspace test/workspace WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" TIMEOUT 300)
  ament_add_pytest_test(pipeline test/test_pipeline.py WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" TIMEOUT 300)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()

# The generated messages share the Python package's name, so ament_python_install_package() would collide with
# rosidl's own call. This rule comes last, so that the real __init__.py replaces rosidl's empty one: from
# ament_cmake_python 2.8.7 (Lyrical), ament_package() is what installs that file.
install(
  DIRECTORY ${PROJECT_NAME}/
  DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}"
  PATTERN "__pycache__" EXCLUDE
  PATTERN "*.pyc" EXCLUDE
  PATTERN "definitions" EXCLUDE
)
