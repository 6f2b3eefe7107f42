REG_OP(Chunks).ATTR(count, Int, 3).OP_END_FACTORY_REG(Chunks);
