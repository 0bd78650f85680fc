cmake_minimum_required(VERSION 3.21)
project(threshold C)

find_package(gpujob REQUIRED)
gpujob_add_plugin(threshold threshold.cu)
