"""``moxing``, the library of Huawei's cloud. Only its file functions are here."""

from npu_bridge.launch.packages.moxing import file as file
from npu_bridge.launch.packages.moxing import framework as framework
