"""Writing small TFLite files, and running them in LiteRT."""

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RELU, RELU6 = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.RELU6


class Graph:
    """A tensor is its number. With a `grid` of scale and zero point, it is int8."""

    def __init__(self, *shapes, grid=None, dtypes=None, model=None):
        self.model = model or schema.ModelT(3, [], [], "", [schema.BufferT()])
        self.own, self.number = schema.SubGraphT([], [], [], []), len(self.model.subgraphs)
        self.model.subgraphs.append(self.own)
        self.random = np.random.default_rng(self.number)
        dtypes = dtypes or ["int8" if grid else "float32"] * len(shapes)
        self.inputs = self.own.inputs = [
            self.tensor(*pair, grid) for pair in zip(shapes, dtypes, strict=True)
        ]
        self.x = self.inputs[0]

    def tensor(self, shape, dtype, grid=None, buffer=0, axis=0):
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor = schema.TensorT([abs(n) for n in shape], kind, buffer, f"t{len(self.own.tensors)}")
        tensor.shapeSignature = list(shape)
        if grid:
            scales = np.ravel(grid[0]).tolist()
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[grid[1]] * len(scales), quantizedDimension=axis
            )
        self.own.tensors.append(tensor)
        return len(self.own.tensors) - 1

    def fixed(self, values, grid=None, axis=0):
        array = np.asarray(values)
        array = array.astype({"float64": np.float32, "int64": np.int32}.get(array.dtype.name, array.dtype))
        self.model.buffers.append(schema.BufferT(np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(array.shape, array.dtype, grid, len(self.model.buffers) - 1, axis)

    def weight(self, *shape):
        return self.fixed(self.random.normal(0, 0.4, shape))

    def add(self, name, *inputs, options=None, grid=None, dtype="float32", outputs=1, **settings):
        """Lists become constants. `dtype` is that of all outputs, or a list with one for each."""
        code = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), None, 1, code))
        dtypes = dtype if isinstance(dtype, list) else ["int8" if grid else dtype] * outputs
        results = [self.tensor([], each, grid) for each in dtypes]
        keys = [self.fixed(x) if isinstance(x, list) else x for x in inputs]
        operator = schema.OperatorT(len(self.model.operatorCodes) - 1, keys, results)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**settings)
        self.own.operators.append(operator)
        return results if len(results) > 1 else results[0]

    def conv(self, x, w, b=None, padding=SAME, stride=(1, 1), then=0, *, depthwise=False, grid=None):
        """`w` is a tensor, or the shape of a random one."""
        b = self.weight(w[-1] if depthwise else w[0]) if b is None else b
        name, options = ("DEPTHWISE_CONV_2D", "DepthwiseConv2D") if depthwise else ("CONV_2D", "Conv2D")
        settings = {
            "padding": padding,
            "strideH": stride[0],
            "strideW": stride[1],
            "fusedActivationFunction": then,
        }
        w = self.weight(*w) if isinstance(w, tuple) else w
        return self.add(name, x, w, b, options=options, grid=grid, **settings)

    def pool(self, name, x, size, stride, padding=SAME, grid=None):
        sizes = {"filterHeight": size[0], "filterWidth": size[1], "strideH": stride[0], "strideW": stride[1]}
        return self.add(f"{name}_POOL_2D", x, options="Pool2D", padding=padding, grid=grid, **sizes)

    def dense(self, x, inputs, outputs):
        return self.add(
            "FULLY_CONNECTED", x, self.weight(outputs, inputs), self.weight(outputs), options="FullyConnected"
        )

    def softmax(self, x, grid=None):
        return self.add("SOFTMAX", x, options="Softmax", beta=1.0, grid=grid)

    def bytes(self, *outputs):
        self.own.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def run(content, x, *, delegates=False):
    """In real values, a sample at a time. `delegates` is LiteRT's default, in which XNNPACK computes."""
    kinds = interpreter.OpResolverType
    kind = kinds.AUTO if delegates else kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runtime = interpreter.Interpreter(
        model_content=content, experimental_op_resolver_type=kind, num_threads=1
    )
    runtime.allocate_tensors()
    (first,), (last,), outputs = runtime.get_input_details(), runtime.get_output_details(), []
    scale, zero = first["quantization"]
    for sample in np.clip(np.rint(x / np.float32(scale)) + zero, -128, 127) if scale else x:
        runtime.reset_all_variables()
        runtime.set_tensor(first["index"], sample.reshape(first["shape"]).astype(first["dtype"]))
        runtime.invoke()
        outputs.append(runtime.get_tensor(last["index"])[0])
    scale, zero = last["quantization"]
    return (np.array(outputs, np.float32) - zero) * np.float32(scale or 1)


def int8_classifier():
    """Its ranges are narrow, so that they clip, and the first hides a ReLU6."""
    g = Graph([1, 8, 8, 3], grid=(1 / 40, 3))

    def weights(shape, unit, axis=0, each=True):
        steps = g.random.uniform(0.002, 0.006, shape[axis] if each else 1).astype(np.float32)
        integers = g.random.integers(-127, 128, shape, np.int8)
        np.moveaxis(integers, axis, -1)[(0,) * (len(shape) - 1)] = 127  # as a converter chooses the steps
        w = g.fixed(integers, (steps, 0), axis)
        return w, g.fixed(g.random.integers(-3000, 3000, shape[axis]), (steps * np.float32(unit), 0))

    a = g.conv(g.x, *weights((8, 3, 3, 3), 1 / 40), stride=(2, 2), grid=(6 / 255, -128))
    b = g.conv(a, *weights((1, 3, 3, 8), 6 / 255, 3), depthwise=True, grid=(0.015, 20))
    y = g.add("ADD", a, b, options="Add", fusedActivationFunction=RELU, grid=(grid := (0.017, -128)))
    y = g.pool("AVERAGE", g.pool("MAX", y, (2, 2), (1, 1), VALID, grid), (3, 1), (3, 1), grid=grid)
    y = g.add(
        "FULLY_CONNECTED", y, *weights((5, 24), 0.017, each=False), options="FullyConnected", grid=(0.03, 9)
    )
    return g.bytes(g.softmax(y, (1 / 256, -128)))
