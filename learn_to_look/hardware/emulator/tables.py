"""The control tables as they leave the factory."""

from typing import Literal, NamedTuple

_Registers = dict[str, tuple[int, int, int]]  # by name: address, size, value at power-on
_USUAL_FAULT_BITS = {"voltage": 0, "heat": 2, "overload": 5}


class Family(NamedTuple):
    """The servos that share one control table."""

    registers: _Registers
    size: int  # of the table, in bytes
    ram_start: int  # the addresses below it are EEPROM
    protocol: int
    fault_bits: dict[str, int]
    baud_rate: int = 57600
    byte_order: Literal["little", "big"] = "little"


def _older_registers(top_tick: int) -> _Registers:
    """Returns the registers that the AX, MX and XL-320 servos have in common."""
    return {
        "model_number": (0, 2, 0),
        "id": (3, 1, 1),
        "min_limit": (6, 2, 0),
        "max_limit": (8, 2, top_tick),
        "torque_enable": (24, 1, 0),
        "goal": (30, 2, 0),
        "speed": (32, 2, 0),
    }


def _ax_or_mx(top_tick: int) -> Family:
    registers = {
        **_older_registers(top_tick),
        "max_torque": (14, 2, 1023),
        "status_return_level": (16, 1, 2),
        "shutdown": (18, 1, 0x24),
        "torque_limit": (34, 2, 1023),
        "position": (36, 2, 0),
        "moving": (46, 1, 0),
    }
    return Family(registers, size=50, ram_start=24, protocol=1, fault_bits=_USUAL_FAULT_BITS)


_XL320_REGISTERS = {
    **_older_registers(1023),
    "mode": (11, 1, 2),
    "max_torque": (15, 2, 1023),
    "status_return_level": (17, 1, 2),
    "shutdown": (18, 1, 0x03),
    "torque_limit": (35, 2, 1023),
    "position": (37, 2, 0),
    "moving": (49, 1, 0),
    "hardware_error": (50, 1, 0),
}
_X_REGISTERS = {
    "model_number": (0, 2, 0),
    "id": (7, 1, 1),
    "drive_mode": (10, 1, 0),
    "mode": (11, 1, 3),
    "homing_offset": (20, 4, 0),
    "max_limit": (48, 4, 4095),
    "min_limit": (52, 4, 0),
    "shutdown": (63, 1, 0x34),
    "torque_enable": (64, 1, 0),
    "status_return_level": (68, 1, 2),
    "hardware_error": (70, 1, 0),
    "bus_watchdog": (98, 1, 0),
    "speed": (112, 4, 0),
    "goal": (116, 4, 0),
    "moving": (122, 1, 0),
    "velocity": (128, 4, 0),
    "position": (132, 4, 0),
}
X = Family(_X_REGISTERS, size=147, ram_start=64, protocol=2, fault_bits=_USUAL_FAULT_BITS)


def _feetech_registers(top_tick: int) -> _Registers:
    return {
        "firmware": (0, 2, 0x0406),  # which a Dynamixel would have as the model number 1030
        "model_number": (3, 2, 0),
        "id": (5, 1, 1),
        "min_limit": (9, 2, 0),
        "max_limit": (11, 2, top_tick),
        "max_torque": (16, 2, 1000),
        "shutdown": (19, 1, 0x2C),
        "torque_enable": (40, 1, 0),
        "goal": (42, 2, 0),
        "goal_time": (44, 2, 0),
        "speed": (46, 2, 0),
        "position": (56, 2, 0),
        "moving": (66, 1, 0),
    }


_STS_REGISTERS = {
    **_feetech_registers(4095),
    "phase": (18, 1, 0x0C),
    "offset": (31, 2, 0),
    "mode": (33, 1, 0),
    "torque_limit": (48, 2, 1000),
}
STS = Family(
    _STS_REGISTERS,
    size=71,
    ram_start=40,
    protocol=1,
    fault_bits=_USUAL_FAULT_BITS,
    baud_rate=1_000_000,
)
SCS = STS._replace(registers=_feetech_registers(1023), size=67, byte_order="big")


def family_of(model_name: str) -> Family:
    if model_name.startswith("STS"):
        return STS
    if model_name.startswith("SCS"):
        return SCS
    if model_name.startswith("AX"):
        return _ax_or_mx(1023)
    if model_name.startswith("MX") and not model_name.endswith("(2.0)"):
        return _ax_or_mx(4095)
    if model_name == "XL-320":
        fault_bits = {"overload": 0, "heat": 1, "voltage": 2}
        return Family(_XL320_REGISTERS, size=53, ram_start=24, protocol=2, fault_bits=fault_bits)
    return X
